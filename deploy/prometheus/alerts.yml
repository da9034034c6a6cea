# One job is one fleet. An alert about the fleet fires once, however many nodes are scraped.
groups:
  - name: overlay
    rules:
      # The node that speaks for its fleet: of those with fresh totals, one that counts the most.
      - record: instance:overlay_fleet_nodes:top1
        expr: >-
          topk by (job) (1, overlay_fleet_nodes and on (job, instance)
          overlay_fleet_aggregate_complete{aggregate="count()"} == 1)

      # Stale totals and failed scrapes are no evidence that a trouble is over. So while no node
      # speaks for a fleet, each figure below keeps its last value, for up to an hour.
      - record: job:overlay_unobserved:group
        expr: >-
          group by (job) (last_over_time(instance:overlay_fleet_nodes:top1[1h]))
          unless on (job) instance:overlay_fleet_nodes:top1

      # After the loss of most hosts, only nodes that are cut off are left to count.
      - record: job:overlay_fleet_nodes:held
        expr: >-
          max by (job) (instance:overlay_fleet_nodes:top1)
          or max by (job) (overlay_fleet_nodes and on (job, instance) overlay_cut_off == 1)
          or (job:overlay_fleet_nodes:held and on (job) job:overlay_unobserved:group)

      - record: job:overlay_failed_nodes:held
        expr: >-
          max by (job) (overlay_fleet_missing_nodes{state="failed"}
          and on (job, instance) instance:overlay_fleet_nodes:top1)
          or (job:overlay_failed_nodes:held and on (job) job:overlay_unobserved:group)

      - record: job_host:overlay_failed_node_info:held
        expr: >-
          max by (job, host) (overlay_fleet_failed_node_info
          and on (job, instance) instance:overlay_fleet_nodes:top1)
          or (job_host:overlay_failed_node_info:held and on (job) job:overlay_unobserved:group)

      # A query has no verdict for a moment while its tree is rebuilt.
      - record: job_query:overlay_fleet_alert:held
        expr: >-
          max by (job, query, aggregate) (last_over_time(overlay_fleet_alert[2m])
          and on (job, instance) instance:overlay_fleet_nodes:top1)
          or (job_query:overlay_fleet_alert:held and on (job) job:overlay_unobserved:group)

      - record: job_policy:overlay_failed_hosts:held
        expr: >-
          max by (job, policy) (overlay_policy_hosts{state="failed"}
          and on (job, instance) instance:overlay_fleet_nodes:top1)
          or (job_policy:overlay_failed_hosts:held and on (job) job:overlay_unobserved:group)

      - record: job_policy_host:overlay_failed_host_info:held
        expr: >-
          max by (job, policy, host) (overlay_policy_failed_host_info
          and on (job, instance) instance:overlay_fleet_nodes:top1)
          or (job_policy_host:overlay_failed_host_info:held and on (job) job:overlay_unobserved:group)

      # So that a node that is down still has a name.
      - record: instance:overlay_node_info:held
        expr: >-
          max by (job, instance, name) (overlay_node_info)
          or (instance:overlay_node_info:held and on (job, instance) up == 0)

      - alert: OverlayHostsMissing
        expr: job:overlay_failed_nodes:held > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value }} of the hosts of {{ $labels.job }} failed and did not return
            {{- range $n, $each := printf "job_host:overlay_failed_node_info:held{job=%q}" $labels.job | query | sortByLabel "host" }}
            {{- if $n }},{{ else }}:{{ end }} {{ $each.Labels.host }}{{ end }}
          description: List them with `overlay members --missing`. Restart them, or `overlay forget` them.

      - alert: OverlayFleetShrank
        expr: >-
          job:overlay_fleet_nodes:held
          / max by (job) (max_over_time(instance:overlay_fleet_nodes:top1[1h])) < 0.75
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} is at {{ $value | humanizePercentage }} of its peak size in the last hour"
          description: Look for a failed switch or power supply, or for a firewall that drops UDP.

      - alert: OverlayFleetSplit
        expr: >-
          min by (job) (last_over_time(overlay_fleet_nodes[2m]))
          / max by (job) (last_over_time(overlay_fleet_nodes[2m])) < 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The nodes of {{ $labels.job }} disagree about its size
          description: Compare overlay_fleet_nodes by instance to find the sides of the partition.

      - alert: OverlayFleetUnobserved
        expr: group by (job) (up{job=~"overlay.*"}) unless on (job) instance:overlay_fleet_nodes:top1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No scraped node of {{ $labels.job }} has fresh totals
          description: The other fleet alerts are blind. Run `overlay status` on the scraped hosts.

      # The fleet has applied the hysteresis already, so this one does not wait.
      - alert: OverlayThresholdCrossed
        expr: job_query:overlay_fleet_alert:held == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.query }} is raised in {{ $labels.job }}: {{ $labels.aggregate }}"
          description: See its value with `overlay aggregate {{ $labels.query }}`.

      - alert: OverlayPolicyFailing
        expr: job_policy:overlay_failed_hosts:held > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value }} of the hosts of {{ $labels.job }} cannot keep the policy {{ $labels.policy }}
            {{- range $n, $each := printf "job_policy_host:overlay_failed_host_info:held{job=%q, policy=%q}" $labels.job $labels.policy | query | sortByLabel "host" }}
            {{- if $n }},{{ else }}:{{ end }} {{ $each.Labels.host }}{{ end }}
          description: See which, and why, with `overlay policy status`.

      - alert: OverlayNodeDown
        expr: up{job=~"overlay.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ range printf "instance:overlay_node_info:held{instance=%q}" $labels.instance | query }}{{ .Labels.name }} at {{ end -}}
            {{ $labels.instance }} cannot be scraped
          description: Check that the node runs, and that its HTTP address can be reached.

      - alert: OverlayNodeCutOff
        expr: last_over_time(overlay_cut_off[2m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ range printf "instance:overlay_node_info:held{instance=%q}" $labels.instance | query }}{{ .Labels.name }} at {{ end -}}
            {{ $labels.instance }} is cut off from its fleet
          description: Check its network, its advertised address and its key.

      - alert: OverlayQuorumLost
        expr: min by (job) (overlay_cut_off) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No scraped node of {{ $labels.job }} reaches a majority of the voters
          description: Locks, jobs and conditional writes are refused. Bring the hosts back, or if they are dead, run `overlay forget --failed`.

      - alert: OverlayVotersReplaced
        expr: max by (job) (increase(overlay_regroupings_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Nodes of {{ $labels.job }} have taken other voters for their own
          description: Somebody ran `overlay forget --failed`, or two fleets have met. A lock may have had two holders.

      - alert: OverlayStoreNearlyFull
        expr: >-
          last_over_time(overlay_store_used_bytes[5m])
          / last_over_time(overlay_store_capacity_bytes[5m]) > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            The store of {{ range printf "instance:overlay_node_info:held{instance=%q}" $labels.instance | query }}{{ .Labels.name }} at {{ end -}}
            {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: A full store refuses puts. Delete records, or raise dht.store_mib.

      - alert: OverlayDatagramsDropped
        expr: rate(overlay_dropped_total[5m]) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ range printf "instance:overlay_node_info:held{instance=%q}" $labels.instance | query }}{{ .Labels.name }} at {{ end -}}
            {{ $labels.instance }} keeps dropping datagrams: {{ $labels.reason }}
          description: Look for a host with an old key, or for another program that sends to this port.
