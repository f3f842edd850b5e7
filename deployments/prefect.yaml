# The example jobs on a work pool. In this folder:
#
#   prefect work-pool create odlib --type process
#   prefect deploy --all
#   prefect worker start --pool odlib --limit 2
#
# Here the schedules are this file's. Keep each in its job's time zone, in which the night's date is reckoned.
name: odlib

# A worker runs flows in a temporary folder, so it needs the job file's absolute path.
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false

# odlib is installed where the worker runs, so there is no code to fetch.
pull: []

deployments:
  - name: forest-cover
    entrypoint: odlib.flows.scheduled.nightly
    parameters:
      job_file: "{{ here.stdout }}/forest_cover.yaml"
    schedules:
      - cron: "30 2 * * *"
        timezone: America/Denver
    work_pool:
      name: odlib

  - name: credit-card
    entrypoint: odlib.flows.scheduled.nightly
    parameters:
      job_file: "{{ here.stdout }}/credit_card.yaml"
    schedules:
      - cron: "0 3 * * *"
        timezone: Europe/Brussels
    work_pool:
      name: odlib

  - name: credit-card
    entrypoint: odlib.flows.scheduled.retrain
    parameters:
      job_file: "{{ here.stdout }}/credit_card.yaml"
    schedules:
      - cron: "0 12 * * sun"
        timezone: Europe/Brussels
    work_pool:
      name: odlib
