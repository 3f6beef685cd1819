"""Work that takes several runs or a finished one: tables, tuning, transfer, reports and the speed test."""
