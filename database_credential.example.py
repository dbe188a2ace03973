# To match photos in PostGIS, copy this file into your workspace as database_credential.py.
# It is read as data and never executed, so each value must be plain text or a number. Keep it out of git.
database = "osm"
user = "surfacevis"
host = "localhost"
port = 5432  # optional
password = ""  # optional: if empty, PGPASSWORD or ~/.pgpass is used
