# Workers read this when they start: kubectl rollout restart statefulset/windthrow
apiVersion: v1
kind: ConfigMap
metadata:
  name: windthrow
  labels: {app.kubernetes.io/name: windthrow}
data:
  windthrow.toml: |
    brokers = "kafka:9092"
    input = ["metrics"]
    alertmanager = ["http://alertmanager:9093"]
    # For each partition. Six partitions full of five-field keys take 3 GB, which fits a worker's limit.
    max_keys = 2700

    # The keys of the Secret "windthrow", if there is one, are files in /run/secrets/windthrow.
    # sasl_mechanism = "SCRAM-SHA-512"
    # sasl_username = "windthrow"
    # sasl_password_file = "/run/secrets/windthrow/sasl-password"
