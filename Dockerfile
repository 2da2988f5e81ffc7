FROM python:3.12-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/toolbudget UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
# The dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra otel --no-install-project
COPY README.md LICENSE ./
COPY router router
# The encoder is downloaded and built now, so that the service starts with no network.
RUN uv sync --frozen --no-dev --extra otel --no-editable \
    && mkdir -p /var/cache/toolbudget \
    && TOOLBUDGET_CACHE=/var/cache/toolbudget /opt/toolbudget/bin/python -c \
    "from toolbudget.ranking.encoders import get_encoder; get_encoder()"

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --no-log-init --create-home --home-dir /data toolbudget
COPY --from=build /opt/toolbudget /opt/toolbudget
COPY --from=build --chown=10001:10001 /var/cache/toolbudget /var/cache/toolbudget
ENV PATH="/opt/toolbudget/bin:$PATH" \
    TOOLBUDGET_CACHE=/var/cache/toolbudget \
    TOOLBUDGET_HOST=0.0.0.0 \
    TOOLBUDGET_PORT=8000
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['TOOLBUDGET_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["toolbudget"]
CMD ["serve"]
