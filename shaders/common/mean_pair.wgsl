    // Turns all the parts of this column into the means `first` and `second`.
    var first = $V();
    var second = $V();
    for (var part = cell.stripe; part < $PARTS; part += $STRIPES) {
        first += $parts(2u * part * $CHANNELS + cell.channel);
        second += $parts((2u * part + 1u) * $CHANNELS + cell.channel);
    }
    first = $down(first, thread) / f32($ROWS);
    second = $down(second, thread) / f32($ROWS);
