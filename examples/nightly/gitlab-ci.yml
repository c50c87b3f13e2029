# A job for .gitlab-ci.yml, run by a pipeline schedule on a runner that reaches the boards and has
# dovetrace installed. lab.toml lies at the top of the repository.
.latency:
  tags: [lab]
  # One night at a time, so that none loses the other's history.
  resource_group: latency-lab
  cache:
    key: latency-history
    paths: [history/]
    when: always

latency:
  extends: .latency
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 8h
  script:
    - dovetrace nightly lab.toml --label "commit=$CI_COMMIT_SHORT_SHA" --label "job=$CI_JOB_URL"
  artifacts:
    when: always
    paths: [results/]
    expire_in: 90 days
    reports:
      junit: results/junit.xml

# A button for when the change was meant: the runs that did not pass become the baseline.
latency-accept:
  extends: .latency
  stage: .post
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: manual
      allow_failure: true
  script:
    - dovetrace nightly lab.toml --accept
