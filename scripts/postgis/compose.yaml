# PostGIS for surfacevis, reachable from this machine only. docs/roads.md has the commands.
name: surfacevis
services:
  postgis:
    image: postgis/postgis:15-3.5
    platform: linux/amd64 # the only one it is built for; Arm machines emulate it
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${PGPASSWORD:?set PGPASSWORD to a password for the superuser}
    ports:
      - 127.0.0.1:${PGPORT:-5432}:5432
    volumes:
      - data:/var/lib/postgresql/data
    shm_size: 1gb
    command: postgres -c shared_buffers=1GB -c maintenance_work_mem=512MB -c max_wal_size=8GB
    healthcheck:
      # Over TCP, which the temporary server of the image's first start does not offer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 60
volumes:
  data:
