stages: [test, deploy]

.safety-case:
  image: python:3.11
  before_script:
    - apt-get update
    - apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0
    - pip install -r requirements/tool.txt

safety-gate:
  extends: .safety-case
  stage: test
  script:
    # A release takes no deciding score from the cache.
    - pytest --safety-requirements --junitxml=safety-junit.xml ${CI_COMMIT_TAG:+--safety-fresh}
  # Scores are cached by content, and the ledger and earlier bundles reveal second tries.
  cache:
    key: safety-case
    when: always
    paths: [.safety-cache/, evidence/*/, evidence/*.jsonl]
  # The evidence and the PDF are kept whatever the decision.
  artifacts:
    when: always
    paths: [evidence/]
    reports:
      junit: safety-junit.xml

safety-release:
  extends: .safety-case
  stage: deploy
  needs: [safety-gate]
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - |
      for bundle in evidence/*/latest; do
        safety-case verify "$bundle" --require-release || exit 1
      done
    # Add the commands that publish the model here.
