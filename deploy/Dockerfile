# From the root of the clone: docker build -f deploy/Dockerfile -t orchestra .
# One image serves as the server and as a host. Add coding agents and your projects' tools in an image built from it.

FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY alembic alembic
COPY templates templates
COPY src src
RUN python -m venv /opt/orchestra \
    && /opt/orchestra/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 8420 --create-home orchestra \
    && install -d -o orchestra -m 700 /data
COPY --from=build /opt/orchestra /opt/orchestra
ENV PATH=/opt/orchestra/bin:$PATH ORCHESTRA_DATA=/data ORCHESTRA_LOG_FORMAT=json
USER 8420
VOLUME /data
EXPOSE 8420
# tini reaps the orphans of agents' programs, and passes signals to Orchestra alone.
ENTRYPOINT ["tini", "--", "orchestra"]
CMD ["serve", "--bind", "0.0.0.0"]
