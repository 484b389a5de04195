#!/bin/bash
# Starts a cluster of two hosts in a temporary directory, runs two jobs on it, shows its web page,
# and removes it again.
set -euo pipefail
directory=$(mktemp -d)
unset SGE_CELL SGE_QMASTER_PORT SGE_EXECD_PORT
export SGE_ROOT=$directory/cluster
web=
trap '[[ -z $web ]] || { kill $web; wait $web; } || true; gridlite down --kill; rm -rf "$directory"' EXIT
cd "$directory"

show() { printf '\n$ %s\n' "$*"; "$@"; }

cat > hello.sh <<'JOB'
#!/bin/sh
#$ -cwd -j y -o hello.out
echo "task $SGE_TASK_ID ran on $HOSTNAME"
JOB
cat > spread.sh <<'JOB'
#!/bin/sh
#$ -cwd -j y -o spread.out -pe mpi 4
for host in $(cut -d ' ' -f 1 "$PE_HOSTFILE"); do
    qrsh -inherit -nostdin "$host" 'echo "$HOSTNAME gives job $JOB_ID $NSLOTS slots"'
done
JOB

show gridlite up --hosts 2 --slots 2
show qsub -h -t 1-6 hello.sh
show qsub -hold_jid hello.sh spread.sh
show qstat
show qrls 1
show qsub -sync y -hold_jid spread.sh -cwd -N wait -b y true
show cat hello.out spread.out
printf '\n$ qacct -j spread.sh\n'
qacct -j spread.sh | grep -E '^(=|hostname|jobname|granted_pe|slots|exit_status|ru_wallclock)'
echo
echo '$ gridlite web'
gridlite web > web.out &
web=$!
until grep -q Ctrl-C web.out; do kill -0 $web; sleep 0.1; done
cat web.out
if [[ -t 0 ]]; then
    read -rp $'\nHave a look at the page. Enter ends the demo. '
else
    printf '\nAt a terminal, the demo waits here while you look at the page.\n'
fi
