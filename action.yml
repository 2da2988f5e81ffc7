name: toolbudget lint
description: Reject oversized or broken LLM tool definitions, with annotations and a job summary.
branding:
  icon: scissors
  color: blue

inputs:
  paths:
    description: Files or folders of tools, one a line. By default, the paths in toolbudget.toml or pyproject.toml.
    default: ""
  max-tool-tokens:
    description: The most tokens that one tool may take. 1000 unless the settings say otherwise.
    default: ""
  target:
    description: A provider whose refusals fail the run, such as openai or anthropic.
    default: ""
  model:
    description: The model that tools are counted for, and whose share of the window the five largest must fit in.
    default: ""
  baseline:
    description: A file of known findings, which fail the run only if they grow.
    default: ""
  sarif:
    description: Where to write SARIF, for github/codeql-action/upload-sarif.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install toolbudget
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I keeps the checkout, which may be a stranger's, off Python's path.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/toolbudget"
        "$RUNNER_TEMP/toolbudget/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Lint
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        MAX_TOOL_TOKENS: ${{ inputs.max-tool-tokens }}
        TARGET: ${{ inputs.target }}
        MODEL: ${{ inputs.model }}
        BASELINE: ${{ inputs.baseline }}
        SARIF: ${{ inputs.sarif }}
      run: |
        paths=()
        while IFS= read -r path; do
          if [ -n "$path" ]; then paths+=("$path"); fi
        done <<< "$PATHS"
        "$RUNNER_TEMP/toolbudget/bin/toolbudget" lint --format github --summary "$GITHUB_STEP_SUMMARY" \
          ${MAX_TOOL_TOKENS:+"--max-tool-tokens=$MAX_TOOL_TOKENS"} ${TARGET:+"--target=$TARGET"} \
          ${MODEL:+"--model=$MODEL"} ${BASELINE:+"--baseline=$BASELINE"} ${SARIF:+"--sarif=$SARIF"} \
          -- "${paths[@]}"
