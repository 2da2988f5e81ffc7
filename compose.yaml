# Two replicas over one PostgreSQL, on ports 8000 and 8001 of this machine. See docs/deployment.md.
services:
  toolbudget:
    build: .
    environment:
      TOOLBUDGET_DATABASE: postgresql://toolbudget@database/toolbudget
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      TOOLBUDGET_ADMIN_KEY: ${TOOLBUDGET_ADMIN_KEY:?set TOOLBUDGET_ADMIN_KEY to 16 or more random characters}
    ports:
      - "127.0.0.1:8000-8001:8000"
    deploy:
      replicas: 2
      resources:
        limits:
          memory: 2g
    depends_on:
      database:
        condition: service_healthy
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    stop_grace_period: 30s
    restart: unless-stopped

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: toolbudget
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it initialises, the image runs a temporary server on the socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "toolbudget"]
      interval: 5s
      retries: 20
    restart: unless-stopped

volumes:
  database:
