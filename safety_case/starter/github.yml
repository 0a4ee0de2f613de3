name: Safety case

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/tool.txt
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0
          pip install -r requirements/tool.txt
      # Scores are cached by content, and the ledger and earlier bundles reveal second tries.
      - uses: actions/cache/restore@v4
        with:
          path: |
            .safety-cache
            evidence/*/*
            evidence/*.jsonl
          key: safety-case-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: safety-case-
      - name: Check the requirements
        run: |
          rm -rf evidence/*/latest
          pytest --safety-requirements $FRESH
        env:
          # A release takes no deciding score from the cache.
          FRESH: ${{ startsWith(github.ref, 'refs/tags/') && '--safety-fresh' || '' }}
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: |
            .safety-cache
            evidence/*/*
            evidence/*.jsonl
          key: safety-case-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Keep the evidence and the PDF, whatever the decision
        uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evidence
          path: |
            evidence/README.md
            evidence/*/latest/

  release:
    needs: gate
    if: startsWith(github.ref, 'refs/tags/')
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/tool.txt
      - run: pip install -r requirements/tool.txt
      - uses: actions/download-artifact@v4
        with:
          name: evidence
          path: evidence
      - name: Confirm the release
        run: |
          for bundle in evidence/*/latest; do
            safety-case verify "$bundle" --require-release
          done
      # Add the steps that publish the model here.
