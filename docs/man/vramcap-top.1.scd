vramcap-top(1)

# NAME

vramcap-top - show this node's jobs against their limits

# SYNOPSIS

*vramcap top* [--once] [--json | --prometheus] [--state-dir _dir_]

# DESCRIPTION

Shows each wrapped job on each GPU: everyone's to root, and otherwise your own.
GPU processes that are not wrapped are listed below them.
On a terminal the table refreshes until Ctrl-C. Elsewhere it is printed once.

# OPTIONS

*--once*
	Print the table once.

*--json*
	Print once, for programs.

*--prometheus*
	Print once, for node_exporter's textfile collector.

*--state-dir* _dir_
	Where the jobs keep their quotas. The default is the policy's, or
	_/dev/shm_.

# EXAMPLES

```
vramcap top --prometheus >vramcap.tmp && mv vramcap.tmp vramcap.prom
```

# SEE ALSO

*vramcap*(1), *vramcap-jobs*(1)
