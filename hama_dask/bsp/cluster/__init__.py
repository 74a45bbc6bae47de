"""What a resident run needs on a cluster: connections, and recovery from lost workers."""
