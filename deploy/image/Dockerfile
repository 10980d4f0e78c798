# From the repository's root: docker build -f deploy/image/Dockerfile -t windthrow:0.1.0 .
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
# For example: --build-arg EXTRAS=formats. The compiler is for those that have no wheel, and stays in this stage.
ARG EXTRAS=
RUN if [ -n "$EXTRAS" ]; then apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev; fi
COPY pyproject.toml README.md /source/
COPY deploy/image /source/deploy/image
COPY src /source/src
RUN sh /source/deploy/image/install.sh /opt/windthrow "$EXTRAS"

FROM ${BASE}
COPY --from=build /opt/windthrow /opt/windthrow
ENV PATH=/opt/windthrow/bin:$PATH PYTHONUNBUFFERED=1 WINDTHROW_METRICS_HOST=0.0.0.0
USER 65532:65532
EXPOSE 9464
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:9464/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["/opt/windthrow/bin/with-kernels", "windthrow"]
CMD ["run"]
