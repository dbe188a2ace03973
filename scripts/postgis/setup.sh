#!/usr/bin/env bash
# Makes a PostGIS database and an ordinary user for surfacevis, and writes database_credential.py into this folder.
# With an extract, osmosis loads it into a pgsnapshot schema, which that user may only read.
#
#   PGPASSWORD=SUPERUSERS_PASSWORD scripts/postgis/setup.sh [EXTRACT]
#
# PGHOST, PGPORT and PGUSER name the server and its superuser. DATABASE and ROLE name what is made.
# OSMOSIS_SCRIPTS is the folder of pgsnapshot_schema_0.6.sql.
set -euo pipefail
umask 077
export PGHOST=${PGHOST:-localhost} PGPORT=${PGPORT:-5432} PGUSER=${PGUSER:-postgres}
export PGOPTIONS='-c client_min_messages=warning'
database=${DATABASE:-osm} role=${ROLE:-surfacevis} extract=${1:-}
schema=${OSMOSIS_SCRIPTS:-/usr/share/doc/osmosis/examples}/pgsnapshot_schema_0.6.sql

refuse() { echo "Error: $1" >&2; exit 2; }
sql() { psql --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 "$@"; }

[[ $database$role =~ ^[a-z0-9_]+$ ]] || refuse "DATABASE and ROLE may hold only a-z, 0-9 and _."
[[ ! -e database_credential.py ]] || refuse "database_credential.py exists. Move it away to set up another database."
command -v psql >/dev/null || refuse "psql is missing. Install postgresql-client."
if [[ $extract ]]; then
    [[ -f $extract ]] || refuse "The extract $extract does not exist."
    command -v osmosis >/dev/null || refuse "osmosis is missing. Install it, or leave out the extract."
    [[ -f $schema ]] || refuse "$schema is missing. Set OSMOSIS_SCRIPTS to osmosis's script folder."
fi
# osmosis's schema script drops the tables that it finds, so only a new database will do.
taken=$(sql postgres -c "SELECT 'database $database' FROM pg_database WHERE datname = '$database'
    UNION ALL SELECT 'role $role' FROM pg_roles WHERE rolname = '$role' LIMIT 1")
[[ ! $taken ]] || refuse "The $taken exists. Set DATABASE and ROLE to new names."

password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
login=$(mktemp)
sql postgres -c "CREATE DATABASE \"$database\""
undo() { sql postgres -c "DROP DATABASE \"$database\" WITH (FORCE)" -c "DROP ROLE IF EXISTS \"$role\""; }
trap 'rm "$login"; [[ -e database_credential.py ]] || undo' EXIT
sql "$database" <<SQL
CREATE EXTENSION postgis;
CREATE EXTENSION hstore;
CREATE ROLE "$role" LOGIN PASSWORD '$password';
GRANT CREATE ON DATABASE "$database" TO "$role";
SQL

if [[ $extract ]]; then
    sql "$database" --file="$schema" >/dev/null
    # In a file, so that the process list does not show the password.
    superusers=${PGPASSWORD:-}
    printf 'host=%s:%s\ndatabase=%s\nuser=%s\npassword=%s\n' \
        "$PGHOST" "$PGPORT" "$database" "$PGUSER" "${superusers//\\/\\\\}" >"$login"
    [[ $extract == *.pbf ]] && reader=--read-pbf || reader=--read-xml
    osmosis -q "$reader" file="$extract" --write-pgsql authFile="$login"
    sql "$database" -c "GRANT SELECT ON ALL TABLES IN SCHEMA public TO \"$role\""
fi

printf 'database = "%s"\nuser = "%s"\nhost = "%s"\nport = %s\npassword = "%s"\n' \
    "$database" "$role" "$PGHOST" "$PGPORT" "$password" >database_credential.py
echo "Made the database $database and wrote database_credential.py. Check it with: surfacevis doctor"
