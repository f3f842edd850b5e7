# Card payments, every night, with a new model each Sunday. Paths are relative to this file.
#
#   odlib fetch credit_card deployments/data/credit_card/history/part-0.parquet
#   odlib train --config deployments/credit_card.yaml
#   odlib schedule deployments/credit_card.yaml
data: data/credit_card/{date}/*.parquet
model: models/credit_card
out: results/credit_card
max_rejected: 0.01

cron: "0 3 * * *"
timezone: Europe/Brussels
date_offset: -1
wait_for_input: 3h
# notify: slack-webhook/fraud-team

# The alerts can go to PostgreSQL too.
# alerts_database: postgresql://odlib:${ALERTS_PASSWORD}@localhost/fraud
# alerts_table: card_alerts

train:
  cron: "0 12 * * sun"
  data: data/credit_card/history
  label: label
  id: id
