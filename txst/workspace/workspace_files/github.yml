# Puts the dry run and the gate's verdict on each pull request. Such a run registers a version and moves no alias.
#
# Set these in the repository's settings, under "Secrets and variables":
#   TXST_PACKAGE   a variable: where pip finds txst, such as "txst @ git+https://HOST/txst@COMMIT"
#   TXST_RUN_ON    a variable: "kubeflow" trains on the cluster; otherwise the runner trains, within six hours
#   TXST_RUNNER    a variable, if not ubuntu-latest: the label of a runner that reaches your servers
# and, as secrets, the addresses and credentials under each `env` that your DVC remote, MLflow and Kubeflow need.
name: __NAME__

on:
  pull_request:
    paths: [__PATHS__]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  report:
    # A fork gets no secrets, and its code must not run on your runner.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.TXST_RUNNER || 'ubuntu-latest' }}
    defaults:
      run:
        shell: bash
        working-directory: __FOLDER__
    env:
      TXST_PACKAGE: ${{ vars.TXST_PACKAGE }}
      TXST_RUN_ON: ${{ vars.TXST_RUN_ON || 'local' }}
      PULL_REQUEST: ${{ github.event.pull_request.number }}
      GH_TOKEN: ${{ github.token }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
      MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
      MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
      AWS_SESSION_TOKEN: ${{ secrets.AWS_SESSION_TOKEN }}
      AZURE_STORAGE_CONNECTION_STRING: ${{ secrets.AZURE_STORAGE_CONNECTION_STRING }}
      TXST_KFP_TOKEN: ${{ secrets.TXST_KFP_TOKEN }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.ref }}
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Some libraries take an empty variable for an address, so only those that have a value are set.
      - name: Addresses
        env:
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          AWS_ENDPOINT_URL: ${{ secrets.AWS_ENDPOINT_URL }}
          MLFLOW_S3_ENDPOINT_URL: ${{ secrets.MLFLOW_S3_ENDPOINT_URL }}
          GOOGLE_CREDENTIALS: ${{ secrets.GOOGLE_CREDENTIALS }}
        run: |
          for name in MLFLOW_TRACKING_URI AWS_ENDPOINT_URL MLFLOW_S3_ENDPOINT_URL; do
            if [ -n "${!name}" ]; then echo "$name=${!name}" >> "$GITHUB_ENV"; fi
          done
          if [ -n "$GOOGLE_CREDENTIALS" ]; then
            printenv GOOGLE_CREDENTIALS > "$RUNNER_TEMP/google.json"
            echo "GOOGLE_APPLICATION_CREDENTIALS=$RUNNER_TEMP/google.json" >> "$GITHUB_ENV"
          fi
      - name: Install
        run: |
          : "${TXST_PACKAGE:?Set this variable of the repository. The first lines of the workflow say how.}"
          pip install "$(grep '^uv==' requirements.lock)"
          uv pip install --system --no-deps -r requirements.lock "$TXST_PACKAGE"
      # The output is indented, so that Markdown shows all of it as text.
      - name: Dry run
        run: |
          printf '### What would run\n\n' > "$RUNNER_TEMP/comment.md"
          # Without the last run's results, every stage would look stale.
          dvc pull --allow-missing || echo "Some results are not in the remote."
          txst run --dry-run 2>&1 | sed 's/^/    /' | tee -a "$RUNNER_TEMP/comment.md"
          gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/comment.md"
      # A run with --set moves no alias, even if the pull request comes from the release branch or renames it.
      - name: Verdict
        run: |
          printf '### Verdict\n\n' > "$RUNNER_TEMP/verdict.md"
          txst run --on "$TXST_RUN_ON" --set gate.require_approval=true 2>&1 | tee /dev/stderr | tail -n 60 | sed 's/^/    /' >> "$RUNNER_TEMP/verdict.md"
      - name: Comment
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/verdict.md" ]; then gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/verdict.md"; fi
