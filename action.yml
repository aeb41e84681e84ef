name: gitops-guard check
description: Finds what a pull request would break or delete in a Flux or Argo CD repository, with no cluster.
inputs:
  paths:
    description: The files and folders to check, one to a line.
    default: .
  base:
    description: The revision to compare with. The checkout must have its history.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || 'HEAD^' }}
  flags:
    description: Further flags for check, one to a line. Without --render it compares the files as they stand.
    default: --render
outputs:
  summary:
    description: The path of a Markdown summary, fit for a comment.
    value: ${{ steps.check.outputs.summary }}
runs:
  using: composite
  steps:
    - id: check
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        BASE: ${{ inputs.base }}
        FLAGS: ${{ inputs.flags }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
