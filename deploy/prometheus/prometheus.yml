# For a Prometheus on one of the fleet's hosts.
# docs/guides/monitor.md says how to run it elsewhere.
# Give each fleet a job whose name starts with "overlay": the alerts and panels go by job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Any one node reports the whole fleet. List two or three, so that one may fail.
  - job_name: overlay
    static_configs:
      - targets: ["127.0.0.1:7401"]

  # node_exporter on each Linux host that is in the fleet at the moment.
  - job_name: node
    http_sd_configs:
      - url: http://127.0.0.1:7401/sd?port=9100&where=os%3D%3D%22linux%22 # os=="linux"
        refresh_interval: 30s
    relabel_configs:
      - source_labels: [__meta_overlay_name]
        target_label: instance
      - source_labels: [__meta_overlay_attribute_site]
        target_label: site
