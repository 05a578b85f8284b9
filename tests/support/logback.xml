<!-- Without this, Drill's driver logs every batch to standard output. -->
<configuration>
  <root level="OFF"/>
</configuration>
