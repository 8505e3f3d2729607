# Every target does its own set-up, into .venv. On a server that already has torch: make gpu-check PYTHON=python3
PYTHON ?= .venv/bin/python
SETUP := $(if $(filter .venv/%,$(PYTHON)),.venv/ready)
EVTRACKD := $(PYTHON) -m evtrackd
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))

.PHONY: demo pan-tilt test ros-for-tests lint bench gpu-tests gpu-check gpu-train

demo: $(SETUP)
	$(EVTRACKD) demo

pan-tilt: $(SETUP)
	$(PYTHON) examples/pan_tilt.py --simulate

test: $(SETUP)
	$(PYTHON) -m pytest -ra -n 2 --dist loadgroup

# Without it, the tests that need rclpy are skipped.
ros-for-tests: .venv-ros/ready

lint: $(SETUP)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

bench: $(SETUP)
	$(EVTRACKD) bench $(ARGS)

# Without conftest.py, which imports what a bare GPU server lacks.
GPU_TESTS = --noconftest tests/inference -k cuda

# The same selection anywhere: what needs a GPU is skipped.
gpu-tests: $(SETUP)
	$(PYTHON) -m pytest $(GPU_TESTS)

gpu-check: $(SETUP)
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'this torch sees no GPU'"
	$(PYTHON) -m pytest $(GPU_TESTS)
	$(EVTRACKD) bench cuda

# Both models train side by side, from the shipped weights, on 16 cores.
# Each call is one slice; repeat it until both say "Done".
OUT ?= runs
MINUTES ?= 21
SLICE ?= 9
DEVICE ?= cuda
TRAIN = $(EVTRACKD) train --device $(DEVICE) --slice-minutes $(SLICE) --threads 1 --seed 23
SMALL ?= --minutes $(MINUTES) --workers 12 --set batch=128 --set learning_rate=2.5e-3 --set cool_down=0.8 --set samples_per_clip=600 --set judge_scenes=0
LARGE ?= --minutes $$(($(MINUTES) - 4)) --workers 2 --set batch=64 --set passes=1 --set samples_per_clip=400 --set judge_scenes=60

gpu-train: $(SETUP)
	$(TRAIN) --recipe danet-s --init danet-s $(SMALL) --out $(OUT)/danet-s.safetensors & small=$$!; \
	$(TRAIN) --recipe danet --init danet $(LARGE) --out $(OUT)/danet.safetensors; large=$$?; \
	wait $$small && exit $$large

.venv/ready: pyproject.toml constraints.txt .python-version
	python$(shell cat .python-version) -m venv --clear .venv
	.venv/bin/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

.venv-ros/ready: tests/ros/set_up
	tests/ros/set_up .venv-ros
	touch $@
