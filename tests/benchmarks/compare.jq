# Turns the runs of `compare` into Markdown tables. Each figure is a program's best over the rounds.

def fixed($digits):
  if . == null then "" else
    (. * pow(10; $digits) | round | tostring) as $text
    | (("0" * ($digits + 1 - ($text | length))) // "") + $text
    | if $digits == 0 then . else .[:-$digits] + "." + .[-$digits:] end
  end;
def milliseconds: fixed(if . != null and . < 2 then 3 else 1 end);
def line: "| " + join(" | ") + " |";
def table($header; rows): ($header | line), ($header | map("---") | line), (rows | line), "";
def ratio($a; $b): if $a != null and $b != null then $a / $b else null end;

# These take the runs of one row.
def best($program; $field): map(select(.program == $program) | .[$field]) | min;
def best_peer($field): [best("torch", "compile", "jax"; $field) | values] | min;
def time($program): best($program; "step_ms_median");
def lead:
  ratio(if .[0].against == "any" then best_peer("step_ms_median") else time(.[0].against) end;
        time("weft"));

. as $runs
| [reduce .[].row as $row ([]; if index([$row]) then . else . + [$row] end) | .[] as $row
   | $runs | map(select(.row == $row))] as $rows
| (map(if .program == "weft" then .device else select(.program != "weft-2-threads").version end)
   | unique | join("; ")), "",
  table(["ms per step", "weft", "PyTorch", "torch.compile", "JAX", "Ratio", "Target", "Met"];
    $rows[] | [.[0].row, (time("weft", "torch", "compile", "jax") | milliseconds),
               (lead | fixed(2)), (.[0].target | fixed(1)),
               if lead == null then "" elif lead >= .[0].target then "yes" else "no" end]),
  table(["Costs", "weft, MiB", "Leanest peer, MiB", "weft, s to first step", "Quickest peer, s"];
    $rows[] | [.[0].row, (best("weft"; "peak_rss_mb"), best_peer("peak_rss_mb") | fixed(0)),
               (best("weft"; "startup_s"), best_peer("startup_s") | fixed(2))]),
  ($rows | map(select(time("weft-2-threads") != null)) | select(length > 0)
   | table(["Threads", "ms with 2 threads", "Speed-up"];
       .[] | [.[0].row, (time("weft-2-threads") | milliseconds),
              (ratio(time("weft"); time("weft-2-threads")) | fixed(2))]))
