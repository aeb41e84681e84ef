name: gitops-guard check
description: Finds what a pull request would break or delete in a Flux or Argo CD repository, with no cluster.
inputs:
  paths:
    description: The files and folders to check, one to a line.
    default: .
  base:
    description: The revision to compare with. The default is the one that the pull request was merged onto.
    default: ""
  flags:
    description: Further flags for check, one to a line. Without --render, it builds no kustomization or chart.
    default: |
      --render
      --rehearse
      --only-new
      --diff
  kubernetes-version:
    description: The version to predict for and to rehearse on, such as 1.34.3.
    default: ""
  comment:
    description: Whether to keep the summary in one comment on the pull request. That needs the permission to write to pull requests.
    default: "false"
  token:
    description: The token that posts the comment.
    default: ${{ github.token }}
outputs:
  summary:
    description: The path of a Markdown summary, fit for a comment.
    value: ${{ steps.check.outputs.summary }}
  sarif:
    description: The path of the findings as SARIF, for code scanning. It is empty if nothing could be checked.
    value: ${{ steps.check.outputs.sarif }}
runs:
  using: composite
  steps:
    # A cache is saved only under a new key, so the key has all that decides which programs are installed.
    - id: keys
      shell: bash
      env:
        FLAGS: ${{ inputs.flags }}
        KUBERNETES: ${{ inputs.kubernetes-version }}
        MATRIX: ${{ toJSON(matrix) }}
      run: '"$GITHUB_ACTION_PATH/scripts/action-keys"'
    - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/gitops-guard-programs
        key: gitops-guard-programs-${{ runner.os }}-${{ runner.arch }}-${{ steps.keys.outputs.programs }}
    - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/gitops-guard-charts
        key: gitops-guard-charts-${{ github.job }}-${{ steps.keys.outputs.leg }}-${{ github.run_id }}
        restore-keys: |
          gitops-guard-charts-${{ github.job }}-${{ steps.keys.outputs.leg }}-
          gitops-guard-charts-
    - id: check
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        BASE: ${{ inputs.base }}
        FLAGS: ${{ inputs.flags }}
        KUBERNETES: ${{ inputs.kubernetes-version }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
        COMMENT_ON: ${{ inputs.comment == 'true' && github.event.pull_request.number || '' }}
        MATRIX_LEG: ${{ steps.keys.outputs.leg }}
        TOKEN: ${{ inputs.comment == 'true' && inputs.token || '' }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        REF: ${{ github.action_ref }}
        PINNED_TOOLS: "1"
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
