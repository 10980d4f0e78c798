route:
  receiver: on-call
  group_by: [alertname, topic]
  # Keep both below Windthrow's alertmanager_min_firing, so that even the shortest incident notifies.
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

receivers:
  - name: on-call  # add your pager, chat or mail here
