name: Checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PYTHON: python

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11"]
        include:
          - { os: ubuntu-latest, python: "3.14" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install make
        if: runner.os == 'Windows'
        run: choco install make --no-progress
      - name: Name the runner's Chrome for the browser tests
        run: |
          case "$RUNNER_OS" in
            Linux) echo "CHROMIUM=google-chrome" ;;
            macOS) echo "CHROMIUM=/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" ;;
            Windows) echo "CHROMIUM=C:/Program Files/Google/Chrome/Application/chrome.exe" ;;
          esac >> "$GITHUB_ENV"
      - run: make test

  docs:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make docs

  slow:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        target: [train, test-slow, test-bounds, test-oldest]
    runs-on: ubuntu-latest
    timeout-minutes: 180
    env:
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}
