# Puts the dry run and the gate's verdict on each pull request. Such a run registers a version and moves no alias.
#
# Set these in the repository's settings, under "Secrets and variables":
#   TXST_PACKAGE   a variable: where pip finds txst, such as "txst @ git+https://HOST/txst@COMMIT"
#   TXST_RUN_ON    a variable: "kubeflow" trains on the cluster; otherwise the runner trains, within six hours
#   TXST_RUNNER    a variable, if not ubuntu-latest: the label of a runner that reaches your servers
# and, as secrets, the credentials under `env` that your DVC remote, MLflow and Kubeflow need.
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
      TXST_KFP_TOKEN: ${{ secrets.TXST_KFP_TOKEN }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.ref }}
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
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
          gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
      - name: Verdict
        run: |
          printf '\n### Verdict\n\n' >> "$RUNNER_TEMP/comment.md"
          txst run --on "$TXST_RUN_ON" 2>&1 | tee /dev/stderr | tail -n 60 | sed 's/^/    /' >> "$RUNNER_TEMP/comment.md"
      - name: Comment
        if: ${{ !cancelled() }}
        run: |
          touch "$RUNNER_TEMP/comment.md"
          gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
