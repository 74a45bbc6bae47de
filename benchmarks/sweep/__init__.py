"""Every public function and command, beside its peers, on inputs that nothing was tuned for."""
