vramcap-diff(1)

# NAME

vramcap-diff - show which lines gained or lost between two jobs

# SYNOPSIS

*vramcap diff* [--json] [--at _moment_] [--all] _a_ _b_

# DESCRIPTION

Shows which lines gained or lost from job _a_ to job _b_, even where their
numbers have shifted. Each is a log file, a job's folder, or a folder of jobs,
whose newest is taken. The exit status is 0 whether or not anything changed.

# OPTIONS

*--json*
	Print everything, for programs.

*--at* _moment_
	Compare what was held at: peak (the default), refusal, end, or a time since
	the start, such as 90s.

*--all*
	Show every line and GPU, and not only the largest changes.

# EXAMPLES

```
vramcap run --log before -- python train.py
vramcap run --log after -- python train.py --checkpointing
vramcap diff before after
```

# SEE ALSO

*vramcap*(1), *vramcap-report*(1)
