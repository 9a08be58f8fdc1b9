vramcap(1)

# NAME

vramcap - cap the GPU memory of unmodified CUDA jobs, and say which line held it

# SYNOPSIS

*vramcap run* [_options_] -- _command_...

*vramcap env* [_options_]

*vramcap report* [--json] [--at _moment_] [--all] [--stacks] [_log_...]

*vramcap jobs* [--csv | --json] [_folder_...]

*vramcap top* [--once] [--json | --prometheus] [--state-dir _dir_]

*vramcap doctor* [--state-dir _dir_] [--policy _file_]

# COMMANDS

*run*
	Runs a job, capped and logged. It exits as the job does; with 125 for its
	own errors, and with 126 and 127 as *env*(1) does.

*env*
	Prints the same set-up as export lines.

*report*
	Explains a finished, killed or running job. A _log_ is a log file, a job's
	folder, or a folder of jobs, whose newest is taken. A _moment_ is peak,
	refusal, end, or a time since the start, such as 90s.

*jobs*
	Prints a row for each job in folders of jobs, with its request and peak.

*top*
	Shows this node's wrapped jobs against their limits: everyone's to root,
	and otherwise your own.

*doctor*
	Checks the policy, and tries each way of taking GPU memory under a small cap.

Commands other than *run* exit with 0, with 1 for a failure, and with 2 for bad
usage.

# OPTIONS OF RUN AND ENV

Each has a variable: *--job-limit* is *VRAMCAP_JOB_LIMIT*. A _size_ is like 4G,
512M, 0.5G, 25% or none, and all units are binary. Where limits disagree, the
smallest wins.

*--limit* _size_
	GPU memory of each process, on each GPU. 1=8G or GPU-_uuid_=8G names one
	GPU. It can be repeated.

*--job-limit* _size_
	The same for all of the job's processes on this node together.

*--user-limit* _size_
	The same for all of the user's wrapped jobs on this node together.

*--host-limit* _size_
	Host memory that the job really uses.

*--observe*
	Refuse and hide nothing, and record what would have been refused.

*--managed* charge|log
	Whether managed memory counts. The default is charge.

*--log* _dir_, *--no-log*
	Where logs go. The default is vramcap-logs.

*--log-max* _size_
	The most disk for one process's log. The default is 256M.

*--record* _list_
	Which of native, python and tensors to record. The default is all.

*--state-dir* _dir_
	Where shared quotas live. The default is /dev/shm.

*--policy* _file_
	A policy file. It can only add to /etc/vramcap.conf.

*--no-follow*
	Leave children that get a fresh environment uncapped.

*--quiet*
	Print no summary at the end.

# NOTES

A preload is a guard rail for cooperating users, and not a security boundary.
