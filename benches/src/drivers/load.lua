-- For wrk: posts the file named after `--`, and ends with a line of figures.
-- There is no `response` hook, which would make wrk the bottleneck.

function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.method = "POST"
  wrk.body = file:read("*a")
  file:close()
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.bytes, summary.duration)
end
