# Counts the skipped tests in CTest's log by their reason, which GoogleTest prints on the line after
# "FILE:LINE: Skipped".
/^[0-9]+\/[0-9]+ Test: / { ++tests; counted = 0 }
reason_follows { ++by_reason[$0]; ++skipped; reason_follows = 0 }
/: Skipped$/ && !counted { reason_follows = counted = 1 }
END {
  printf "\n%d of %d tests were skipped%s\n", skipped, tests, skipped ? ":" : "."
  fflush()
  for (reason in by_reason) printf "%5d  %s\n", by_reason[reason], reason | "sort -rn"
}
