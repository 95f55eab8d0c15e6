#!/bin/sh
# Removes all but the newest scheduled backups.
# Usage: prune.sh FOLDER CRONJOB KEEP VERIFIED
set -eu
cd "$1"
cronjob=$2
keep=$3
verified=$4

# A backup is named after its pod. A scheduled pod's name is the CronJob's, and then the time in minutes.
# So this lists the oldest first, and leaves out other releases' backups and those that were started by hand.
set -- "$cronjob"-[0-9]*.backup
while [ $# -gt "$keep" ]; do
    # Attempts of one run are in no order, so a damaged one can come after the one that was just verified.
    [ "$1" = "$verified" ] || rm -v "$1"
    shift
done

# A backup that was killed leaves one of these. One that is still being written has changed in the past day.
find . -maxdepth 1 -name '.unfinished-backup-*' -mmin +1440 -exec rm -v {} +
