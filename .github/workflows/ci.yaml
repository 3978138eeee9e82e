name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # Each change gets the gate. A night, a release and a run by hand get everything.
      TARGETS: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' || github.ref_type == 'tag') && 'check-all' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The tests of upgrades build the last release.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          # Root builds into a cache of its own.
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      # The test cluster's network policies need it.
      - run: sudo modprobe br_netfilter
      # As root, because tests install Debian's packages and start a Kubernetes node.
      - run: sudo env "PATH=$PATH" .ci/run ${TARGETS:+"$TARGETS"}

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: sh deploy/compose/secrets.sh
      - run: docker compose up --build --wait
      - run: docker compose exec -T gateway lullwake exec demo -- echo hi
      - if: failure()
        run: docker compose logs

  # Every change is packaged, so that a tag brings no surprise.
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - run: make dist dist-python dist-typescript images

  release:
    if: github.ref_type == 'tag'
    needs: [check, compose, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          # Nothing that another run left may reach a release.
          cache: false
      - name: The manifests must name this release's images
        run: |
          if git grep -E 'ghcr.io/lullwake/[a-z-]+:' deploy examples | grep -v ":$VERSION$"; then exit 1; fi
      - name: The SDKs must have this release's version
        run: |
          grep -xF "version = \"${VERSION#v}\"" sdk/python/pyproject.toml
          test "$(jq -r .version sdk/typescript/package.json)" = "${VERSION#v}"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - run: make dist
      - run: make dist-python
      - run: make dist-typescript
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        env:
          GH_TOKEN: ${{ github.token }}
      - run: make images PUSH=true REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >dist/images.txt
      - run: gh release create "$VERSION" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
