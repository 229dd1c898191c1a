"""What every other part uses: arrays, errors, records and atomic writes."""
