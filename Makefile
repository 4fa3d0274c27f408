PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# .ci/run sets INSTALL to uv, which is faster but does not read pip's settings.
INSTALL ?= "$(BIN)/pip" install --quiet
INSTALL_TORCH ?= "$(BIN)/pip" install --quiet --no-compile
TORCH ?= torch==2.13.0

.PHONY: build dev test test-slow lint models llama readers

build: .venv/.installed
	"$(BIN)/dagster" asset materialize --select blocks512

dev: .venv/.installed
	PATH="$(BIN):$$PATH" dagster dev

test: .venv/.installed-dev
	"$(BIN)/pytest" -n 2 --dist worksteal -m 'not slow' $(TESTS)

# Three at once, since some of these mostly wait for a server.
test-slow: .venv/.installed-dev
	"$(BIN)/pytest" -n 3 --dist worksteal -m slow $(TESTS)

lint: .venv/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# What some tests need besides. They skip without it.
models: .venv/.installed-dev
	"$(BIN)/hf" download --quiet openai-community/gpt2 tokenizer.json tokenizer_config.json \
		vocab.json merges.txt --local-dir .venv/share/gpt2
	rm -rf .venv/share/spacy
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/share/spacy" --channel conda-forge \
		--no-deps spacy-model-en_core_web_sm
	cp -r .venv/share/spacy/en_core_web_sm* .venv/lib/python*/site-packages

llama: .venv/.installed-dev
	rm -rf .venv/share/llama
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/share/llama" --channel conda-forge \
		'llama.cpp=*=cpu*'
	"$(BIN)/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --include '*.json' \
		--include model.safetensors --local-dir .venv/share/llama/smollm2
	"$(BIN)/python" -m topk_assets_tests.to_gguf .venv/share/llama/smollm2 .venv/share/llama/smollm2.gguf

readers: .venv/.installed-dev
	$(INSTALL_TORCH) '$(TORCH)'
	$(INSTALL) --no-deps --upgrade --target .venv/share/readers \
		'datatrove>=0.10,<0.11' 'megatron-core>=0.16,<0.17' 'loguru>=0.7,<1'

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml setup.py | .venv/bin/pip
	$(INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml setup.py | .venv/bin/pip
	$(INSTALL) -e '.[dev]'
	touch .venv/.installed $@
