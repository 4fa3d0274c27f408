"""Which stories are kept: cleaning, filters, copies, leaks and quotas."""
