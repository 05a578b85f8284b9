<!-- The class path of Apache Drill's server, as a peer. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>gangway</groupId>
  <artifactId>drill-peer</artifactId>
  <version>0</version>
  <dependencyManagement>
    <dependencies>
      <!-- Without Drill's own choice of versions, Jackson's clash. -->
      <dependency>
        <groupId>org.apache.drill</groupId>
        <artifactId>drill-root</artifactId>
        <version>1.22.0</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.drill.exec</groupId>
      <artifactId>drill-java-exec</artifactId>
      <version>1.22.0</version>
    </dependency>
  </dependencies>
</project>
