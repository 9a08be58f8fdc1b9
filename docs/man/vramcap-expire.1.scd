vramcap-expire(1)

# NAME

vramcap-expire - remove the logs of old jobs

# SYNOPSIS

*vramcap expire* [--days _days_] [_folder_...]

# DESCRIPTION

Removes the logs of old jobs from folders of jobs. Root removes everyone's, each
with its owner's rights. Records and other files stay.

# OPTIONS

*--days* _days_
	Keep the jobs that changed within so many. The default is the policy's.

# EXAMPLES

```
vramcap expire --days 30 /home/*/vramcap-logs
```

# SEE ALSO

*vramcap*(1), *vramcap-jobs*(1)
