# Debian-based, because the binary is copied into the Python image below.
FROM node:24-trixie-slim AS node
WORKDIR /opt/node-packages
COPY src/dataset_merge/javascript/node/package.json src/dataset_merge/javascript/node/package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund

FROM python:3.13-slim-trixie
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /opt/node-packages /opt/node-packages
ENV DATASET_MERGE_NODE_PACKAGES=/opt/node-packages

WORKDIR /opt/dataset-merge
COPY requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY src ./src
# The base image ships the standard library without bytecode, which would be compiled again at every start.
RUN pip install --no-cache-dir --no-deps . \
    && python -m compileall -q -x '/site-packages/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --create-home actor

USER actor
WORKDIR /home/actor
# If a file was left out of the upload, the build fails, and not the first run.
COPY scripts/import_all.py /opt/dataset-merge/
RUN python /opt/dataset-merge/import_all.py
CMD ["python", "-m", "dataset_merge"]
