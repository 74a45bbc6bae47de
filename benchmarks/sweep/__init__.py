"""Every public function and command, beside its baselines, on inputs that nothing was tuned for."""
