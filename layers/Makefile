# `sam build` runs this for each layer, through arm64/Makefile or x86_64/Makefile.
# The layer is built from the Rillet in this project's .venv, or else in the active environment.
PYTHON ?= $(firstword $(wildcard ../.venv/bin/python) python3)
# It must be the one that the project pins. Rillet's own checkout has no pin file.
PIN = $(addprefix --pin ,$(wildcard ../requirements-rillet.txt))
BUILD = "$(PYTHON)" -P -m rillet.local.layers $(PIN) --code ../functions \
	--architecture $(ARCHITECTURE) --into "$(ARTIFACTS_DIR)"

# The agent imports each tool's file for its schema, so it needs the tools' packages too.
build-AgentLayer:
	$(BUILD) agent --extras agent/requirements.txt tool/requirements.txt

build-ToolLayer:
	$(BUILD) tool --extras tool/requirements.txt

build-McpLayer:
	$(BUILD) mcp --extras mcp/requirements.txt
