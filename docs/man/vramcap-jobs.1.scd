vramcap-jobs(1)

# NAME

vramcap-jobs - list many jobs with their requests and peaks

# SYNOPSIS

*vramcap jobs* [--csv | --json] [_folder_...]

# DESCRIPTION

Prints one row for each job in folders of jobs, for capacity planning: what it
requested, its peak and its refusals. The default _folder_ is *$VRAMCAP_LOG*, or
_vramcap-logs_.

# OPTIONS

*--csv*
	For a spreadsheet. This is the default.

*--json*
	For programs.

# EXAMPLES

```
vramcap jobs /home/*/vramcap-logs >jobs.csv
```

# SEE ALSO

*vramcap*(1), *vramcap-report*(1), *vramcap-top*(1)
