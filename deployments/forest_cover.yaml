# Forest Cover, every night. Paths are relative to this file.
#
#   odlib fetch forest_cover deployments/data/forest_cover/history.parquet
#   odlib train --config deployments/forest_cover.yaml
#   odlib schedule deployments/forest_cover.yaml
data: data/forest_cover/{date}.parquet
model: models/forest_cover
out: results/forest_cover

cron: "30 2 * * *"
timezone: America/Denver
date_offset: -1  # at 02:30, score yesterday's file
wait_for_input: 2h

train:
  data: data/forest_cover/history.parquet
  label: label
  id: id
