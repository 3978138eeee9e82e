# The image for programs that were written for E2B. Sandboxes have no root, so add here
# whatever those would install with apt-get.
#
#   docker build -t registry.example.com/lullwake-e2b:1 examples/e2b
FROM python:3.13-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends build-essential curl git jq nodejs npm procps unzip \
 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir ipykernel matplotlib numpy openpyxl pandas requests scikit-learn scipy seaborn
COPY profile /etc/profile
# What pip and npm install goes under the home folder, and so lasts.
ENV PATH=/home/user/.local/bin:$PATH NPM_CONFIG_PREFIX=/home/user/.local
USER 1000:1000
