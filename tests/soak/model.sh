# The model. It keeps a journal, from which the checks learn what was paid for. $1 is the provider's name.
provider=$1 run=$(date +%s%N)
note() { echo "$1 $(date +%s.%N) $run $provider ${SWARMD_GOAL_ID:-sourcing}" >> "$SHARED/journal"; }
[ -e "$SHARED/outage" ] && exit 3

case $SWARMD_TASK in
  review)
    if grep -qs BUG ./*.txt; then verdict=needs_changes; else verdict=pass; fi
    sleep 0.3
    echo "{\"verdict\": \"$verdict\", \"summary\": \"Read it.\"}" > "$SWARMD_OUTPUT"
    exit ;;
  repair)
    if grep -qs BUG ./*.txt; then outcome=done; else outcome=needs_human; fi
    sleep 0.3
    sed -i /BUG/d ./*.txt
    echo "{\"outcome\": \"$outcome\", \"summary\": \"Looked at it.\"}" > "$SWARMD_OUTPUT"
    exit ;;
esac

note began
number=$((run / 1000 % 1000000 + 2))

if [ "$SWARMD_TASK" = source ]; then
  sleep 0.8
  [ -e "$SHARED/barren" ] || for n in $number $((number + 1)); do
    sed "s/987654321/$n/g" "$SHARED/candidate"
  done > "$SWARMD_OUTPUT"
  note ended
  exit
fi

sleep 0.3
case $SWARMD_GOAL_ID in
  times-*) proof="induction n <;> simp [times${SWARMD_GOAL_ID#times-}, *] <;> omega" ;;
  *) proof=omega ;;
esac
# Its first answer to a tricky goal is wrong.
if [ "${SWARMD_GOAL_ID%-*}" = tricky ] && ! grep -q "^botched .* $SWARMD_GOAL_ID$" "$SHARED/journal"; then
  sed "s/sorry/rfl/" "$SWARMD_GOAL_FILE" > "$SWARMD_OUTPUT" && note botched
else
  sed "s/sorry/$proof/" "$SWARMD_GOAL_FILE" > "$SWARMD_OUTPUT" && note wrote
fi
sleep 0.2
