    // Stores the workgroup's sums of `first` and `second` as its part.
    first = $down(first, thread);
    second = $down(second, thread);
    if cell.leads {
        $store_parts(2u * cell.part * $CHANNELS + cell.channel, first);
        $store_parts((2u * cell.part + 1u) * $CHANNELS + cell.channel, second);
    }
