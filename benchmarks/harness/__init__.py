"""What the topics share: workloads, measuring, peers and reporting."""
