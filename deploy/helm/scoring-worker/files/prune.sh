#!/bin/sh
# Removes all but the newest scheduled backups.
# Usage: prune.sh FOLDER CRONJOB KEEP VERIFIED
set -eu
cd "$1"
cronjob=$2
keep=$3
verified=$4

# This step runs only after a backup has been verified. One that failed that check gets no mark.
: >".$verified.verified"

# A backup is named after its pod. A scheduled pod's name is the CronJob's, and then the time in minutes.
# So this lists the oldest first, and leaves out other releases' backups and those that were started by hand.
set -- "$cronjob"-[0-9]*.backup
newer=0
for file in "$@"; do
    [ ! -e ".$file.verified" ] || newer=$((newer + 1))
done

# A backup goes only once enough verified ones are newer.
for file in "$@"; do
    [ ! -e ".$file.verified" ] || newer=$((newer - 1))
    [ "$newer" -lt "$keep" ] || rm -fv "$file" ".$file.verified"
done

# A backup that was killed leaves one of these. One that is still being written has changed in the past day.
find . -maxdepth 1 -name '.unfinished-backup-*' -mmin +1440 -exec rm -v {} +
