// y = softmax(q kᵀ / √WIDTH) v for each head, without ever storing the QUERIES x KEYS matrix.
//
// The keys come a block at a time. A query keeps its highest score so far as `top`, the sum of 2^(score − top)
// as `total`, and the values weighted by those powers. When `top` rises, both sums fade to match.
// SCALE holds log₂e too, since a device's own exponential has base 2.
// Twins: src/kernels/attention.rs, src/reference/attention.rs.

#kernel attention(*q, *k, *v) -> y
// The score of a key that is not there.
const $NO_SCORE = -1e30;

// A workgroup's share: one head of one image, from this query and this column of y.
struct $Tile { image: u32, head: u32, query: u32, column: u32 }

// Neighbours share their keys.
fn $tile(group: u32) -> $Tile {
    let part = group / $QUERY_TILES;
    let layer = part / $COLUMN_TILES;
    return $Tile(layer / $HEADS, layer % $HEADS, group % $QUERY_TILES * $TILE_QUERIES, part % $COLUMN_TILES * $TILE_COLUMNS);
}

// Where the head starts in a token's row. Past the last of `tokens`, that one is repeated.
fn $start(tile: $Tile, token: u32, tokens: u32) -> u32 {
    return ((tile.image * tokens + min(token, tokens - 1u)) * $HEADS + tile.head) * $WIDTH;
}

{% include "attention/" ~ form %}
