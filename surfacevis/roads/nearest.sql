-- The nearest road of each photo in one part. It mirrors embedded.py, and ranks candidates as matcher.py describes.
-- An index search for every photo is several times slower than this join on the cells of a grid.
-- OFFSET 0 makes the planner compute a subquery's columns once, not wherever they are used.
WITH way AS (
    SELECT way_id, row - 1 AS road FROM unnest({way_ids}::bigint[]) WITH ORDINALITY AS way (way_id, row)
), vertex AS (
    SELECT road, (point).path[1] AS place, ST_X((point).geom) AS lon, {sine_of_vertex} AS sine
    FROM (
        SELECT road, ST_DumpPoints((SELECT geom FROM {roads} WHERE way_id = way.way_id)) AS point FROM way
    ) AS dumped
    OFFSET 0
), step AS (
    SELECT road, place, x, y, lead(x) OVER along_road - x AS dx, lead(y) OVER along_road - y AS dy
    FROM (
        SELECT road, place, (lon + 360 * round(({near_lon} - lon) / 360)) * {units_per_degree} AS x, {y} AS y
        FROM vertex OFFSET 0
    ) AS projected
    WINDOW along_road AS (PARTITION BY road ORDER BY place)
), segment AS (
    SELECT road, x, y, dx, dy, length,
        coalesce(dx / nullif(length, 0), 0) AS east, coalesce(dy / nullif(length, 0), 0) AS north,
        sum(length) OVER whole_road / 2 - (sum(length) OVER along_road - length) AS middle,
        sum(length) OVER whole_road * (0.5 - {trim}) + {end_slack} AS half
    FROM (SELECT *, sqrt(dx * dx + dy * dy) AS length FROM step WHERE dx IS NOT NULL) AS measured
    WINDOW along_road AS (PARTITION BY road ORDER BY place ROWS UNBOUNDED PRECEDING), whole_road AS (PARTITION BY road)
), strip AS (
    SELECT *, coalesce(nullif(dx, 0), 1e-12) AS run, generate_series(
        greatest(floor((x + least(dx, 0) - {reach} - {west}) / {side}), 0)::integer,
        least(floor((x + greatest(dx, 0) + {reach} - {west}) / {side}), {size} - 1)::integer
    ) AS col
    FROM segment
), cell AS (
    SELECT road, x, y, east, north, length, middle, half, col * {size} + generate_series(
        greatest(floor((least(enter, leave) - {reach} - {south}) / {side}), 0)::integer,
        least(floor((greatest(enter, leave) + {reach} - {south}) / {side}), {size} - 1)::integer
    ) AS cell
    FROM (
        SELECT *,
            y + dy * least(greatest(({west} + col * {side} - {reach} - x) / run, 0), 1) AS enter,
            y + dy * least(greatest(({west} + (col + 1) * {side} + {reach} - x) / run, 0), 1) AS leave
        FROM strip OFFSET 0
    ) AS crossing
), photo AS (
    SELECT *, trunc((x - {west}) / {side})::integer * {size} + trunc((y - {south}) / {side})::integer AS cell
    FROM (
        SELECT id, lon * {units_per_degree} AS x, {y} AS y,
            sqrt((1 - sine * sine) / (1 - {eccentricity} * sine * {eccentricity} * sine)) AS scale
        FROM (
            SELECT id, ST_X(geom) AS lon, {sine_of_photo} AS sine
            FROM {schema}.photo_points WHERE id BETWEEN {first_id} AND {last_id} OFFSET 0
        ) AS stored
        OFFSET 0
    ) AS projected
    OFFSET 0
), pair AS (
    SELECT id, road, scale, east, north, middle, half, photo.x - cell.x AS x, photo.y - cell.y AS y,
        least(greatest((photo.x - cell.x) * east + (photo.y - cell.y) * north, 0), length) AS along
    FROM photo JOIN cell USING (cell)
    WHERE abs((photo.x - cell.x) * north - (photo.y - cell.y) * east) < {reach}
    OFFSET 0
), ranked AS NOT MATERIALIZED (
    SELECT id, road,
        (least(distance >> {rest_bits}, {max_mm}) << {mm_shift}) | (road << {road_shift})
            | ((distance & {rest_mask}) << 1) | in_end::integer AS rank
    FROM (
        SELECT id, road, abs(along - middle) > half AS in_end, trunc((
            sqrt((x - along * east) * (x - along * east) + (y - along * north) * (y - along * north))
            * scale * 1000 + 0.5
        ) * ({rest_mask} + 1))::bigint AS distance
        FROM pair OFFSET 0
    ) AS measured
    OFFSET 0
), without_ends AS (
    SELECT id, min(rank) AS rank FROM ranked GROUP BY id, road HAVING min(rank) & 1 = 0
), nearest AS (
    SELECT id, min(rank) AS rank FROM {candidates} WHERE rank < {limit} GROUP BY id
)
SELECT string_agg(int8send(id - {first_id}) || int8send(rank), '') FROM nearest
