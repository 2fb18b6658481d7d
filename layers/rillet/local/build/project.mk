# `sam build` runs this; for the layer, through arm64/Makefile or x86_64/Makefile.
# It builds with the Rillet in this project's .venv, or else in the active environment.
PYTHON ?= $(firstword $(wildcard ../.venv/bin/python) python3)
BUILD = "$(PYTHON)" -P -m rillet.local.layers --pin ../requirements-rillet.txt --project ..

build-AgentFunction:
	$(BUILD) code --into "$(ARTIFACTS_DIR)"

build-AgentLayer:
	$(BUILD) agent --architecture $(ARCHITECTURE) --into "$(ARTIFACTS_DIR)"

# The Docker context of a container image: make -C deploy image ARCHITECTURE=arm64
IMAGE = ../.aws-sam/image
.PHONY: image
image:
	rm -rf $(IMAGE)
	$(BUILD) code --into $(IMAGE)/code
	$(BUILD) agent --architecture=$(ARCHITECTURE) --into $(IMAGE)/layer --no-size-limit
	cp Dockerfile $(IMAGE)
