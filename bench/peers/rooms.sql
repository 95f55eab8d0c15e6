-- A paid guess on PostgreSQL. As on Redis, the room and the player are taken from the guess's id.
create table rooms (room int primary key, state text, max_attempts int, secret text[]);
create table results (id bigint primary key, seat int, attempt int, body text);
create index on results (seat, attempt);
-- The spare room in each page lets a new attempt leave the indices alone.
create table seats (seat int primary key, room int, best int, reached bigint, attempts int) with (fillfactor = 50);
create index on seats (room, best desc, reached);
create sequence plays cache 100;

insert into rooms select n, 'open', 1000000000, '{0000,0101,0202,0303,0404,0505}' from generate_series(0, 99) n;

create function guess(guess_id bigint, code text[]) returns text language plpgsql as $$
declare
    statuses constant text[] := '{EXACT,ADJACENT,NEAR,NEAR,FAR,MAX}';
    its_seat constant int := guess_id % 10000;
    game rooms;
    distance int;
    total int := 0;
    used int;
    result text := '';
begin
    select body into result from results where id = guess_id;
    if found then
        return result;
    end if;
    select * into strict game from rooms where room = guess_id % 100 and state = 'open';

    result := '';
    for at in 1..6 loop
        distance := abs(at - array_position(game.secret, code[at]));
        total := total + coalesce(100 - 20 * distance, 0);
        result := result || ',{"symbol":"' || code[at] || '","distance":' || coalesce(
            distance || ',"points":' || 100 - 20 * distance || ',"status":"' || statuses[distance + 1] || '"}',
            'null,"points":0,"status":"MISS"}');
    end loop;
    result := '{"id":"' || guess_id || '","game":"' || game.room || '","player":"' || its_seat
        || '","total":' || total || ',"positions":[' || substr(result, 2) || ']}';

    insert into seats values (its_seat, game.room, total, nextval('plays'), 1)
        on conflict (seat) do update set
            attempts = seats.attempts + 1,
            best = greatest(seats.best, total),
            reached = case when total > seats.best then excluded.reached else seats.reached end
        where seats.attempts < game.max_attempts
        returning attempts into strict used;
    insert into results values (guess_id, its_seat, used, result);
    return result;
end $$;
